"""Measures a training job, and says what holds it back."""
