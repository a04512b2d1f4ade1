//! The verbs of the `rxe_cfg` script.
