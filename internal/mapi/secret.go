package mapi

// UserDataKey is where a user-data Secret keeps its content.
const UserDataKey = "userData"
