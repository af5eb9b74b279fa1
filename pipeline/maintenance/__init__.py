"""What happens between nights: backfills, rollbacks, pruning and erasure."""
