package azure

import (
	"crypto/ed25519"
	"math/big"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Half of all hashes are no point of the curve, and a strict parser refuses those.
func TestTheUnusableKeyIsAValidKey(t *testing.T) {
	parsed, _, _, _, err := ssh.ParseAuthorizedKey(unusableKey())
	must(t, err)
	encoded := slices.Clone(parsed.(ssh.CryptoPublicKey).CryptoPublicKey().(ed25519.PublicKey))
	slices.Reverse(encoded)
	encoded[0] &= 0x7f

	// RFC 8032, 5.1.3: x² = 121666(y² - 1) / (121666 - 121665y²) must have a root.
	p := new(big.Int).Sub(new(big.Int).Lsh(big.NewInt(1), 255), big.NewInt(19))
	yy := new(big.Int).Exp(new(big.Int).SetBytes(encoded), big.NewInt(2), p)
	u := new(big.Int).Mul(big.NewInt(121666), new(big.Int).Sub(yy, big.NewInt(1)))
	v := new(big.Int).Sub(big.NewInt(121666), new(big.Int).Mul(big.NewInt(121665), yy))
	if big.Jacobi(u.Mul(u, v), p) != 1 {
		t.Error("the key is not on the curve")
	}
}
