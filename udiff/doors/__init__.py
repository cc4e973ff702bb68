"""The ways in: the uarray backend, unumpy, and the API for users' own rules."""
