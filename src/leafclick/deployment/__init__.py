"""A deployment: a folder of a model's versions, with the rows that they have learnt.

    latest -> v000012        the version in service
    v000012/                 a saved model, and `deployment.json`, its `VersionRecord`
    kept/rows-000012/        the rows of the update that made that version
    kept/side-000012/        the rows that it sent to side tables; `sides-`, for all up to it
    kept/model-000003/       the model in service as it once was, for `promote` to compare with
    kept/retired-000002/     an earlier model as it was last served, to roll back to

Nothing here changes once it is written, and the folder itself is never renamed. A change is made
by writing new folders and then moving `latest`, so a killed process leaves all of it or none.
"""
