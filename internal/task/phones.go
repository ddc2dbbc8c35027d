package task

type PhoneUse struct{ Played int }
