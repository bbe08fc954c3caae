"""Why a proven weakness exists: six causes, each weighed on the evidence that an audit stored."""
