"""Makes an old script run on today's Python and TensorFlow, and leaves its queues alone.

Every file of a project passes through here, so edits are splices at `ast` positions, not LibCST.
"""
