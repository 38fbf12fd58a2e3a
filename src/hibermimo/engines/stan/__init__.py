"""Posterior sampling with CmdStan."""
