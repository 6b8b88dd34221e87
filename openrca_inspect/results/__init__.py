"""From logs and prediction files to scores, statistics, reports and exports."""
