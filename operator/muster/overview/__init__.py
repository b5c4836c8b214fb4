"""Who uses the cluster, and what is left: the figures that `top`, the dashboard and the metrics share."""
