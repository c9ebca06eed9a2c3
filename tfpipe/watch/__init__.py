"""Observes a running job from outside, and says what its meters suggest."""
