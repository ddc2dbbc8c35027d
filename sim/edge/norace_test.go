//go:build !race

package edge_test

const racing = false
