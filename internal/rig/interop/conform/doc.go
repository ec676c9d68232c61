// Package conform runs the conformance suite with its two ends apart: in two
// processes, and on two hosts of the lab with the userspace device facing the
// kernel's Soft-RoCE. Its tests need the tag "lab".
package conform
