/* The files of decode/page as strings, which decode.am generates. The scripts are joined. */
#ifndef DECODE_PAGE_H
#define DECODE_PAGE_H

extern const unsigned char dec_page_html[], dec_page_css[], dec_page_js[];

#endif
