"""Prepared data for people and other tools: audits, exports, pages and terminal output."""
