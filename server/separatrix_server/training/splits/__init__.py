"""How a job's rows are divided: by time, by group and with copies kept together."""
