"""The only package that imports Ray: session, tasks, actors and scheduling."""
