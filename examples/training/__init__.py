"""The trainer's parts."""
