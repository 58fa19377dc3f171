"""Avro container files. The core decodes their rows."""
