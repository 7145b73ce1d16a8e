"""What a gateway tells its operators: metrics, traces and a log line for a call."""
