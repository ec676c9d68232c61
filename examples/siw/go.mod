module example.com/siw

go 1.26.0

require github.com/verbena/verbena v0.0.0

require (
	github.com/google/uuid v1.6.0 // indirect
	go.yaml.in/yaml/v4 v4.0.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/verbena/verbena => ../..
