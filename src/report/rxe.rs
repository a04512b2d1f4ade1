//! The `rxe_cfg` table.
