package azure

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"golang.org/x/crypto/ssh"

	"github.com/muster/muster/internal/cloud/sdkutil"
)

const (
	adminUser   = "capi"
	maxUserData = 65535
)

func (l *launch) osProfile() *armcompute.OSProfile {
	profile := &armcompute.OSProfile{
		ComputerName:  &l.Name,
		AdminUsername: new(adminUser),
		CustomData:    sdkutil.Optional(base64.StdEncoding.EncodeToString(l.userData)),
	}
	if l.windows() {
		profile.AdminPassword = new(password(l.token))
		profile.WindowsConfiguration = windowsSetup(*profile.AdminPassword)
		return profile
	}
	key, _ := base64.StdEncoding.DecodeString(l.spec.SSHPublicKey) // parse has checked the encoding.
	if len(key) == 0 {
		key = unusableKey()
	}
	profile.LinuxConfiguration = &armcompute.LinuxConfiguration{
		DisablePasswordAuthentication: new(true),
		SSH: &armcompute.SSHConfiguration{PublicKeys: []*armcompute.SSHPublicKey{{
			Path: new("/home/" + adminUser + "/.ssh/authorized_keys"), KeyData: new(string(key)),
		}}},
	}
	return profile
}

// unusableKey returns a public key that lets nobody log in, because Azure requires some way to log in.
// The key is a hash, so its private key has never been computed. The hashed text was chosen so that
// the hash is a point on the curve.
func unusableKey() []byte {
	point := sha256.Sum256([]byte("muster: no one holds the private key"))
	key, _ := ssh.NewPublicKey(ed25519.PublicKey(point[:])) // Only a wrong length could fail.
	return ssh.MarshalAuthorizedKey(key)
}

// passwordKey is a secret that never leaves the process. A password derived from the token alone would
// not be secret, because the token is in the VM's tags.
var passwordKey = sync.OnceValue(rand.Text)

// password derives a Windows password from the token. It has every kind of character that Azure
// requires, and none that XML escapes.
func password(token string) string {
	mac := hmac.New(sha256.New, []byte(passwordKey()))
	mac.Write([]byte(token))
	return "Aa1-" + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// runUserData runs the custom data as a script, which Windows does not do unasked.
const runUserData = `<FirstLogonCommands>` +
	`<SynchronousCommand><Order>11</Order><Description>Save the user data as a script</Description>` +
	`<CommandLine>cmd /c copy C:\AzureData\CustomData.bin C:\init.ps1</CommandLine></SynchronousCommand>` +
	`<SynchronousCommand><Order>12</Order><Description>Run the user data</Description>` +
	`<CommandLine>powershell.exe -ExecutionPolicy Bypass -NonInteractive -File C:\init.ps1</CommandLine>` +
	`</SynchronousCommand></FirstLogonCommands>`

func windowsSetup(password string) *armcompute.WindowsConfiguration {
	setting := func(name armcompute.SettingNames, content string) *armcompute.AdditionalUnattendContent {
		return &armcompute.AdditionalUnattendContent{
			PassName: new("OobeSystem"), ComponentName: new("Microsoft-Windows-Shell-Setup"), SettingName: &name,
			Content: &content,
		}
	}
	logOnOnce := `<AutoLogon><Enabled>true</Enabled><LogonCount>1</LogonCount><Username>` + adminUser +
		`</Username><Password><Value>` + password + `</Value></Password></AutoLogon>`
	return &armcompute.WindowsConfiguration{
		EnableAutomaticUpdates: new(false),
		AdditionalUnattendContent: []*armcompute.AdditionalUnattendContent{
			setting(armcompute.SettingNamesAutoLogon, logOnOnce),
			setting(armcompute.SettingNamesFirstLogonCommands, runUserData),
		},
	}
}
