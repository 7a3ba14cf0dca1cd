"""Reading people's files as rows and labels, and writing predictions. No server is needed."""
