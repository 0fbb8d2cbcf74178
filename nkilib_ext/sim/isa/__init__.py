"""The instructions of ``nki.isa``, one file a family. Each checks its rules, then computes, writes and records."""
