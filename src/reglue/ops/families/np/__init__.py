"""The operators of ``mx.np`` and ``mx.npx``. A shape may be () or hold a 0, and types follow their own rules."""
