// An email adapter that drops every message.
module.exports = () => ({ sendMail: async () => {} });
