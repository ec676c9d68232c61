package plugin_test

import (
	"errors"
	"os"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/bridge"
)

type emptyTable struct{ _ struct{} }

// The test drivers offer these, which lack a bridge in one program or in both.
var (
	unbridgedDef = iface.Define[emptyTable](uuid.MustParse("e19b7d36-84c2-4f0a-a5d1-03f6b28c97e4"), "unbridged", iface.V(1, 0))
	stubOnlyDef  = iface.Define[emptyTable](uuid.MustParse("2f6c81d0-5b3e-47a9-8c14-d7e0a93b5f28"), "stub only", iface.V(1, 0))
	proxyOnlyDef = iface.Define[emptyTable](uuid.MustParse("9a47e3b5-c021-4d6f-b8e9-61f5d2c7a034"), "proxy only", iface.V(1, 0))
)

func init() {
	if os.Getenv("VERBENA_PLUGIN") != "" {
		bridge.Derive(stubOnlyDef)
	} else {
		bridge.Derive(proxyOnlyDef)
	}
}

func unbridgedOffers() (offers []iface.Offer) {
	for _, def := range []iface.Def[emptyTable]{unbridgedDef, stubOnlyDef, proxyOnlyDef} {
		offers = append(offers, def.Offer(iface.V(1, 0), new(emptyTable)))
	}
	return offers
}

func TestInterfacesWithoutABridgeSayWhatToImport(t *testing.T) {
	dev := loadRXE(t).open(t, "plugin:")
	const thisPackage = `import _ "github.com/verbena/verbena/plugin_test"`
	for want, def := range map[string]iface.Def[emptyTable]{
		"both must import a package that calls bridge.Derive":   unbridgedDef,
		"this program has no bridge for it; add " + thisPackage: stubOnlyDef,
		"build the plugin with " + thisPackage:                  proxyOnlyDef,
	} {
		assert.Contains(t, dev.Interfaces(), iface.Header{Name: def.Name(), GUID: def.GUID(), Version: def.Version()})
		_, err := iface.Query(dev, def, iface.V(1, 0))
		assert.ErrorIs(t, err, iface.ErrNoInterface)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, errorOf(dev.QueryInterface(def.GUID(), iface.V(2, 0))), iface.ErrVersion)
	}
}
