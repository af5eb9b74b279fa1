"""Backtests, lift, audiences, tuning and studies. None registers or publishes anything."""
