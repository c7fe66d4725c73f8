/* Every constant of the rule. Evidence and handicaps are differences in log likelihood.
 *
 * bench/fit_decay.py runs the rule with variables in their place. It fits those that have a range in
 * brackets, on the tuning problems of the trial. bench/fit_penalty.py does so for those of a general L. */
#pragma once

#ifndef CONSTANT
#define CONSTANT static const double
#endif

/* The power law */
CONSTANT usual_power = 3;         /* [2.5, 4] the prior of q is normal about this, with unit variance */
CONSTANT prior_exponent = 0.6;    /* [0, 2] the prior is min(s, 1/s) to this, where signal meets noise */
CONSTANT far_above_noise = 300;   /* [30, 3000] a ratio of variances, above which the second fit is blind */
CONSTANT enough_signal = 40;      /* [10, 100] directions, to fit a slope */
CONSTANT given_noise_weight = 50; /* a user's noise level counts as this many residuals */
CONSTANT passed = 0.9;            /* a filter factor that counts as keeping its coefficient */
CONSTANT rounding = 1e-27;        /* the variance of rounding errors, over that of the first coefficient */

/* When to filter at all */
CONSTANT over_power = 5;           /* the evidence that a floor needs over every power law without one */
CONSTANT over_rough = 2.5;         /* [0, 4] and over a rough part of x; */
CONSTANT coloured_over_rough = -3; /* less for correlated noise, */
CONSTANT slight_share = 1e-3;      /* unless filtering removes less than this, over |x|^2 */
CONSTANT gain_needed = 85;         /* from filtering, when one direction holds all the error */
CONSTANT supported_gain = 0.3;     /* [0.1, 10] and the most that is asked of a well-supported fit */
CONSTANT trend_width = 0.1;        /* the error of a predictable size, over the noise */
CONSTANT trend_odds = 150;         /* for each coefficient, against noise that is so predictable */
CONSTANT modest_share = 3;         /* the most that a floor of signal adds, over |x|^2 */

/* Few coefficients above the noise */
CONSTANT close_scatter = 0.17;   /* [0.05, 0.4] of a smooth x about its trend */
CONSTANT wide_scatter = 0.5;     /* [0.4, 0.95] of any other */
CONSTANT wide_odds = 1.6;        /* [1, 100] for that */
CONSTANT rise = 0.9;             /* [0, 2] the trend has a factor of i to this power, */
CONSTANT fall = 0.4;             /* [0, 1] and of exp(-i) to this one */
CONSTANT trend_power = 0.82;     /* [0.5, 1.5] the prior mean of the trend's power is this, */
CONSTANT power_per_gap = 0.3;    /* [0, 0.6] plus this times the mean fall in log sigma */
CONSTANT power_deviation = 0.28; /* [0.1, 0.6] and this is its deviation */
CONSTANT clear_of_noise = 6;     /* deviations that noise never reaches */
CONSTANT faint = 1e-2;           /* a filter factor well into the noise */
CONSTANT negligible = 1e-5;      /* and one past which no coefficient matters */

/* Correlated noise */
CONSTANT handicap = 1;         /* [0, 3] for each axis that is correlated */
CONSTANT noise_quantile = 0.7; /* [0.5, 0.95] of the posterior of the noise's size */
CONSTANT across_power = 2.2;   /* makes the colour of two axes from that of one, if no lines show */
CONSTANT band_limit = 15;      /* [5, 200] no model is exact, so more directions in a band add nothing */
CONSTANT lag_limit = 500;      /* [50, 1000] nor do more outside the spectrum */
CONSTANT most_over_white = 25; /* [10, 1000] plausible noise, over the quietest direction */
CONSTANT most_of_data = 0.02;  /* [0.01, 0.1] and over the mean square of the data */
CONSTANT implausible = 4;      /* the handicap of any other */
CONSTANT unexplained = 6;      /* a conflict of the lag with the bands that suggests an error in A */
CONSTANT knee_handicap = 8;    /* for such an error, against a rough x */
CONSTANT knee_height = 30;     /* such an error's variance above its knee, over that below */
CONSTANT white_lag = 0.1;      /* a lag up to this is white noise, */
CONSTANT ample_rows = 16;      /* if there are this many rows for each singular value */

/* A general L: the power law */
CONSTANT general_power = 2.8;           /* [2, 3.2] the prior of q is normal about this, */
CONSTANT general_power_deviation = 0.4; /* [0.25, 0.8] with this deviation */
CONSTANT general_rise = 0.2;            /* [0, 1.5] the power of the index */
CONSTANT general_null_odds = 2;         /* [0, 4] the log prior of no signal, over that of one level */
CONSTANT general_tempering = 0.8;       /* [0.5, 1.2] the likelihood's exponent, as no model is exact */
CONSTANT general_far_above_noise = 100; /* [20, 1000] as above */
CONSTANT general_enough_signal = 20;    /* [5, 50] */
CONSTANT general_wide_signal = -4;      /* for a wide A, a log signal over noise at the last value; */
CONSTANT general_wide_caution = 4;      /* the log prior falls by this for each unit above it */

/* A general L: the filter */
CONSTANT general_signal_factor = 1.6;   /* [0.8, 2.5] the usual excess of the signal in |x| */
CONSTANT general_chance_share = 0.2;    /* a step may exceed its expectation by this share, */
CONSTANT general_chance_deviations = 4; /* and its logarithm by so many deviations, without cause */
CONSTANT general_most_bias = 2.5;       /* of the probes' estimate of the norms, in the square */
CONSTANT general_excess_factor = 5;     /* later steps add in phase too, and multiply the rest */
CONSTANT general_most_excess = 3000;    /* over the fitted signal */
CONSTANT general_overshoot_price = 25;  /* [5, 60] the power of an overshoot in |x| that the error pays; */
CONSTANT general_known_well = 0.03;     /* half of that, at this squared error over |x|^2 */
CONSTANT general_least_gain = 1.3;      /* in the error, for filtering where no residual shows the noise */
CONSTANT general_most_kurtosis = 10;    /* of a residual whose noise has one size, and so a kurtosis of 3, */
CONSTANT general_ample_residual = 1000; /* if it has this many directions */

/* A general L: correlated noise, with the meanings above */
CONSTANT general_handicap = 0.25;      /* [0, 2] also for a second axis */
CONSTANT general_handicap_step = 0.3;  /* [0, 1] */
CONSTANT general_across_power = 1.6;   /* [1.4, 2.6] */
CONSTANT general_node_limit = 30;      /* [5, 200] */
CONSTANT general_lag_limit = 500;      /* [50, 1000] */
CONSTANT general_most_over_white = 48; /* [10, 1000] */

/* Mixed units and heavy rows. The tests on regressions set these. */
CONSTANT decisive = 16;          /* evidence that noise exceeds once in ten million draws */
CONSTANT significant = 2;        /* ordinary evidence, for each direction in doubt */
CONSTANT wide_gap = 1e3;         /* a ratio of successive singular values that is a gap; */
CONSTANT sudden_gap = 30;        /* so is this times the ratio before */
CONSTANT few_values = 3;         /* beside a gap */
CONSTANT few_rows = 8;           /* in the residual, and for each decade of the spectrum */
CONSTANT alike_columns = 10;     /* a ratio of their norms that is no sign of mixed units */
CONSTANT gap_over_columns = 100; /* the most that a gap from units exceeds that ratio by */
CONSTANT outlier_ratio = 300;    /* an outlier's square over the variance of the rest */
CONSTANT group_ratio = 30;       /* the same for the mean square of several */
