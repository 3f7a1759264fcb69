"""What a session can hold and do. Each feature is registered with the kernel in the same way."""
