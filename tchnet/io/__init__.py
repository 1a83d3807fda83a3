"""Pictures, video and streams in; rows and files out."""
