"""What every request passes through: the protocol, access, limits and errors."""
