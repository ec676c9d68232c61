// Package server is the plugin's side of the control path: it serves one driver
// to the host that started the process.
package server
