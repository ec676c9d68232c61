package plugin_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/verbs/driver"
)

func TestAHandleOfAnotherDeviceIsRefused(t *testing.T) {
	host := load(t, plugin.Options{}, binary(t, "literal"))
	var tables []*driver.Table
	var contexts []driver.Handle
	for range 2 {
		ref := must(iface.Query(host.open(t, "plugin:"), driver.Def, iface.V(1, 0)))(t)
		defer ref.Release()
		tables = append(tables, ref.Table)
		contexts = append(contexts, must(ref.Table.OpenContext())(t))
	}
	assert.ErrorIs(t, tables[0].CloseContext(contexts[1]), driver.ErrInvalid)
	assert.NoError(t, tables[0].CloseContext(contexts[0]))
}
