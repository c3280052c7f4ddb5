"""Workflows that join the packages, one for each command."""
