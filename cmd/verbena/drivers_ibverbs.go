//go:build ibverbs

package main

import _ "github.com/verbena/verbena/drivers/ibverbs" // any provider of the system's libibverbs
