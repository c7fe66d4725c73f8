repo:
  namespace: tikho
  api: v2.0
