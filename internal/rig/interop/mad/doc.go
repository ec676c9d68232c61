// Package mad tests management datagrams through the real kernel's umad files,
// and between those and the userspace device. Its tests carry the build tag "lab".
package mad
