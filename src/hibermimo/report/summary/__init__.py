"""The tables that the report formats. Start from `study.StudySummary`.

Every statistic that the paper prints is read or computed here, and none in a section builder.
"""
