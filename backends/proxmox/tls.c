#include "backends/proxmox/tls.h"

#include <ctype.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <string.h>

#include "common/encode.h"
#include "common/text.h"

bool
tls_parse_fingerprint(const char *text, char fingerprint[FINGERPRINT_SIZE])
{
	size_t len = 0;

	for (; *text; text++) {
		if (*text == ':')
			continue;
		if (!isxdigit((unsigned char)*text) || len == FINGERPRINT_SIZE - 1)
			return false;
		if (len % 3 == 2)
			fingerprint[len++] = ':';
		fingerprint[len++] = (char)toupper((unsigned char)*text);
	}
	fingerprint[len] = '\0';
	return len == FINGERPRINT_SIZE - 1;
}

static bool
summarise(const X509 *x509, struct certificate *certificate)
{
	unsigned char digest[SHA256_DIGEST_LENGTH];
	char hex[2 * SHA256_DIGEST_LENGTH + 1];
	cleanup_buf struct buf pin = { 0 };
	unsigned char *key = NULL;

	if (!X509_digest(x509, EVP_sha256(), digest, NULL))
		return false;
	hex_encode(hex, digest, sizeof(digest));

	int len = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(x509), &key);
	if (len <= 0)
		return false;
	SHA256(key, (size_t)len, digest);
	OPENSSL_free(key);
	base64_encode(&pin, digest, sizeof(digest));
	snprintf(certificate->pin, sizeof(certificate->pin), "sha256//%s", buf_str(&pin));
	return tls_parse_fingerprint(hex, certificate->fingerprint);
}

static bool
read_pem(const char *pem, struct certificate *certificate)
{
	BIO *source = BIO_new_mem_buf(pem, -1);
	X509 *x509 = source ? PEM_read_bio_X509(source, NULL, NULL, NULL) : NULL;
	bool read = x509 && summarise(x509, certificate);

	X509_free(x509);
	BIO_free(source);
	return read;
}

CURLcode
tls_peek(CURL *curl, struct certificate *certificate)
{
	static const char label[] = "Cert:";
	struct curl_certinfo *chain = NULL;

	curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(curl, CURLOPT_CERTINFO, 1L);
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);

	CURLcode code = curl_easy_perform(curl);
	if (code != CURLE_OK)
		return code;
	if (curl_easy_getinfo(curl, CURLINFO_CERTINFO, &chain) != CURLE_OK ||
	    chain->num_of_certs < 1)
		return CURLE_NOT_BUILT_IN;
	for (const struct curl_slist *field = chain->certinfo[0]; field; field = field->next)
		if (text_starts(field->data, label) &&
		    read_pem(field->data + strlen(label), certificate))
			return CURLE_OK;
	return CURLE_NOT_BUILT_IN;
}
