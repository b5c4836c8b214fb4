"""The pictures, markup and style sheet that `simulate`'s report and the dashboard share."""
