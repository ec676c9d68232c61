package main

// The drivers that the command knows. Each registers itself when imported.
import (
	_ "github.com/verbena/verbena/drivers/ibsim"
	_ "github.com/verbena/verbena/drivers/mlx"
	_ "github.com/verbena/verbena/drivers/pvrdma"
	_ "github.com/verbena/verbena/drivers/rxe"
	_ "github.com/verbena/verbena/drivers/umad"
)
