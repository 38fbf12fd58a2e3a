"""The `Engine` protocol, and its implementations by Stan, maximum likelihood and EM."""
