"""How good rankings are: metrics, the walk-forward backtest, the scorecard and studies."""
