"""What an experiment's lists have added: each arm's clicks and money, and the verdicts."""
