module example.com/thermal

go 1.26.0

require (
	github.com/google/uuid v1.6.0
	github.com/verbena/verbena v0.0.0
)

replace github.com/verbena/verbena => ../..
