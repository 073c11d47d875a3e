"""The pipeline that turns a request into a list. `pipeline` calls the stages, and none calls another.

Request -> Query -> history -> candidates -> scores -> rules -> top k -> Answer
"""
