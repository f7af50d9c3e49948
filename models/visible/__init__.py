"""Stopping rules for evidence in plain view (Brown, Steyvers & Wagenmakers, 2009)."""
