"""How good rankings are: metrics, intervals, the walk-forward, the scorecard, the gate and drift."""
