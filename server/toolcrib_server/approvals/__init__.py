"""Calls that wait for a person: approvals before a tool runs, and questions while it does."""
