// Package kernelsuite runs the conformance suite on rdma_rxe in the lab, for the
// tests of the several ways to reach that device. It needs the build tag lab.
package kernelsuite
